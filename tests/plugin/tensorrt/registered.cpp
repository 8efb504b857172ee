// The activations, registered while the library loads.
#include "activations.h"

REGISTER_TENSORRT_PLUGIN(HardSwishCreator);
REGISTER_TENSORRT_PLUGIN(SwishCreator);

// As happens where the macro stands in a header.
namespace again {
REGISTER_TENSORRT_PLUGIN(SwishCreator);
}
