"""From a table as a platform or a person laid it out to a row for each label."""
