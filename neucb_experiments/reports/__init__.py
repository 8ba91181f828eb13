"""Statistics, tables, plots and the HTML page."""
