"""What agents are told in each kind of problem: the only link between environments and agents."""
