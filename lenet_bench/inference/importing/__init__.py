"""A user's `nn.Module`, found in its file, watched as it runs, and read into a preset."""
