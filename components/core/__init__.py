"""What the steps share. Each folder imports only those below it; `docs/development.md` has the order."""
