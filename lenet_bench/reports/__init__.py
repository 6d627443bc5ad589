"""Tables and figures as HTML, Markdown, LaTeX and terminal output."""
