"""tmux, in whose panes a harness that nothing can push to is woken by one fixed line."""
