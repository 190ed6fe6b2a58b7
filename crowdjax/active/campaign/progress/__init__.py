"""How far a campaign has come, what it should buy next, and when it is over."""
