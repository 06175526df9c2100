"""What the harnesses and connectors in `adapters` implement."""
