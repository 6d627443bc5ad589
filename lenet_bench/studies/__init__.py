"""Study files, designs, search, and the runner that spreads runs over workers."""
