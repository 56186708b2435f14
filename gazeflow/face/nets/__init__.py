"""The fiud recipe's networks, and what trains them."""
