"""Renders the templates of jobs, in ERB and Jinja2, and packs the results for agents."""
