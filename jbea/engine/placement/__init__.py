"""Which chains run where: blocks, processes and waves."""
