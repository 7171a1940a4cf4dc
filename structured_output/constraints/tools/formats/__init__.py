"""The format of a custom tool's input. It stands inside an argument, so no engine can read it as it is."""
