"""What the commands do, from a request to its report: a study, or a table of a paper."""
