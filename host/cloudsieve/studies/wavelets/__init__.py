"""The MobU-Net paper."""
