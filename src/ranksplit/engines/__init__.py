"""Owners of blocks and state. An engine runs any sweep and knows no algorithm."""
