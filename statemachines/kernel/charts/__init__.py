"""Statecharts: nested, parallel and history states, by the rules of W3C SCXML. No flat machine loads this."""
