"""The scenarios and promises of `explore cer`."""
