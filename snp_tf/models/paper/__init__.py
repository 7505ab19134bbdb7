"""The paper's Temporal GQN, and the GQN that it is compared with."""
