"""The paper's SNP for vectors, and the NP that it is compared with."""
