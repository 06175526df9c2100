"""Agents in terminal panes, which have no adapter and are typed to."""
