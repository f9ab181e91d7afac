"""The attacks by name, and what a reader is told of each."""

NO_ATTACK, FORGE, REPLAY, DELAY, JAM = "none", "forge", "replay", "delay", "jam"
ATTACKS = {
    NO_ATTACK: "Nobody touches the line.",
    FORGE: "After each command, the attacker sends its own, to charge at full power. Against units "
    "it sends a well-formed message with a new timestamp, and has to guess the rest.",
    REPLAY: "After each command, the attacker repeats an earlier one, unchanged.",
    DELAY: "The attacker holds back each command, and passes it on in the place of a later one. "
    "A unit refuses one that is too old or out of order, and the storage then keeps its last "
    "setpoint, as in a jam. That can leave the voltage lower than late commands would.",
    JAM: "Nothing crosses in either direction, and the storage keeps its last setpoint. "
    "Encryption cannot prevent this.",
}
