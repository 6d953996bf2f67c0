"""Results as Markdown, JSON, HTML or CSV. This layer formats, and makes no decisions."""
