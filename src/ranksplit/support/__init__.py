"""What every layer needs: errors, threads, compilation and safe files."""
