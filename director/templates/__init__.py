"""Renders the templates of jobs, in ERB and Jinja2, and packs the results for agents."""

from director.templates.archive import job_archive_bytes
from director.templates.renderer import TemplateRenderer

__all__ = ["TemplateRenderer", "job_archive_bytes"]
