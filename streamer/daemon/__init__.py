"""The asyncio loop, the trainer process and the simulated clock."""
