"""The bytes of a `.rhb` file, and of the codestream that its packets make."""
