"""The intermediate representation: variables, operations, and their printer."""
