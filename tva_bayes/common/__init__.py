"""What every other part uses: locks, and the cache of compiled code."""
