"""`sspp-rig sweep`: the PNNL study, repeated on this appliance or on anyone's."""
