"""The real clock: daemons or hardware, with pyserial or real SCADA stacks as the devices."""
