"""Text files as people save them: tables and YAML."""
