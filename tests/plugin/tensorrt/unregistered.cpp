// A creator that its author forgot to register.
#include "activations.h"

SwishCreator forgotten;
