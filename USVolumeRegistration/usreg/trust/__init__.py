"""Whether a result is trusted: typed evidence, one table of rules, and the gate that every result passes."""
