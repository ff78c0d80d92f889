"""Tests that know Cofferdam only as a program."""
