"""From a kernel to programs that advance a block of chains."""
