"""What every rule works with: values, states, guards, the IR being built, and exits."""
