// Loads the plugin that it is given, and exports a function that the plugin must not bind to.
#include <dlfcn.h>
#include <stdlib.h>

void kdi_device_open(void) {
    abort();
}

int main(int argc, char **argv) {
    size_t (*frames)(void) = NULL;
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (plugin)
        *(void **)&frames = dlsym(plugin, "plugin_frames");
    return !frames || frames() != 10;
}
