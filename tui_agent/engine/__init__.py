"""The agent itself. It knows no screen, SDK or storage, only the ports that they implement."""
