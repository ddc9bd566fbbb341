"""What every user of torch shares: devices, threads, seeds and packing."""
