"""The commands with which people and agents talk and watch."""
