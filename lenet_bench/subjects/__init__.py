"""What a session can be about: a study, or a table of a paper."""
