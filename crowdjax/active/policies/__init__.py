"""Choice rules, stopping rules and the named policies."""
