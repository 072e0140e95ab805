"""cocotb benches that hold each part of the gateware against its golden model."""
