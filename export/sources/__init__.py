"""Other people's networks, brought to the one form that the runtime takes."""
