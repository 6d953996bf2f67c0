"""Check the host. Standard library only: check_env.sh runs this package before installation."""
