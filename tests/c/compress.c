// Compression from C: compress VERSION_1_RECORDING SCRATCH_FOLDER
#include "check.h"

static int32_t note_bytes(void *user, uint64_t bytes) {
    *(uint64_t *)user = bytes;
    return 0;
}

static int32_t cancel(void *user, uint64_t bytes) {
    (void)user, (void)bytes;
    return 1;
}

static int exists(const char *folder, const char *name) {
    FILE *file = fopen(in_folder(folder, name), "rb");
    return file && fclose(file) == 0;
}

static size_t check_same(const char *one, const char *other, const char *name) {
    size_t size, other_size;
    uint8_t *bytes = read_file(one, name, &size), *others = read_file(other, name, &other_size);
    CHECK(size == other_size && memcmp(bytes, others, size) == 0);
    free(bytes);
    free(others);
    return size;
}

static void spoil_first_block(const char *path) {
    FILE *file = fopen(path, "r+b");
    CHECK(file && fseek(file, 100, SEEK_SET) == 0 && fputs("spoilt", file) >= 0);
    fclose(file);
}

static void record_compressed(const char *folder) {
    kdi_device *device;
    kdi_recorder *recorder;
    kdi_recorder_settings settings = {.seconds = 0.2, .lanes = 1, .compress = 1};
    kdi_progress summary;
    OK(kdi_device_open("sim:speed=max", NULL, &device));
    OK(kdi_recorder_start(device, folder, &settings, &recorder));
    OK(kdi_recorder_wait(recorder, KDI_FOREVER));
    OK(kdi_recorder_close(recorder, &summary));
    kdi_device_close(device);
    CHECK(summary.frames == 5926 && summary.bytes < summary.frames * 64 && !summary.any_damage);
    CHECK(exists(folder, "samples.kdz"));
}

int main(int argc, char **argv) {
    char small[4096], again[4096];
    uint64_t seen = 0;
    kdi_watcher watcher = {.progress = note_bytes, .user = &seen}, canceller = {.progress = cancel};
    kdi_sizes sizes;
    CHECK(argc == 3);
    const char *plain = argv[1];
    strcpy(small, in_folder(argv[2], "small"));
    strcpy(again, in_folder(argv[2], "again"));

    FAILS(kdi_compress(plain, small, &canceller, NULL), KDI_ERR_CANCELLED);
    CHECK(!exists(small, "."));
    OK(kdi_compress(plain, small, &watcher, &sizes));
    CHECK(seen == sizes.plain_bytes && sizes.compressed_bytes * 2 < seen && sizes.lost_bytes == 0);
    FAILS_SAYING(kdi_compress(plain, small, NULL, NULL), KDI_ERR_IO, "never overwritten");
    FAILS_SAYING(kdi_decompress(plain, again, NULL, NULL), KDI_ERR_ARGUMENT, "is not compressed");

    OK(kdi_decompress(small, again, NULL, NULL));
    size_t sample_bytes = check_same(plain, again, "samples.kdi");
    CHECK(sample_bytes + check_same(plain, again, "digital.kdi") == sizes.plain_bytes);
    check_same(plain, again, "recording.json");

    OK(kdi_compress_in_place(again, NULL, &sizes));
    check_same(small, again, "samples.kdz");
    CHECK(!exists(again, "samples.kdi"));

    spoil_first_block(in_folder(small, "samples.kdz"));
    OK(kdi_decompress(small, in_folder(argv[2], "spoilt"), NULL, &sizes));
    CHECK(sizes.lost_bytes == sample_bytes);

    strcpy(small, in_folder(argv[2], "recorded"));
    record_compressed(small);
    return 0;
}
