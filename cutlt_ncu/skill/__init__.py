"""Install and remove the agent skill."""
