"""The top level around the core: AXI4-Lite registers, an interrupt, and DMA in both directions."""
