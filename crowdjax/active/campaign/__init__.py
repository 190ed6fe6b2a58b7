"""A live campaign, and the file that it is kept in."""
