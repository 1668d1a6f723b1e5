"""New server projects, and keeping a contract-first one up to its contract."""
