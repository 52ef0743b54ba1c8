from torch_geometric.data import Batch

from datamodules import featurize

MIXED = ["CCO", "C", "C1CC1=O", "c1ccoc1", "N#CC(F)Cl", "CS"]
# Atazanavir, with 51 heavy atoms.
DRUG = "COC(=O)NC(C(=O)NC(Cc1ccccc1)C(O)CN(Cc1ccc(-c2ccccn2)cc1)NC(=O)C(NC(=O)OC)C(C)(C)C)C(C)(C)C"


def batch_of(*smiles):
    return Batch.from_data_list([featurize(one) for one in smiles])
