"""/metrics/cadvisor, without cAdvisor. Imported at the first scrape."""
