# Remakes the samples and models in WORK, outside the checkout. What is already there is kept, and an
# interrupted training resumes. `make -j2 models` uses two cores.
WORK ?= $(HOME)/hepreco-work
SHIPPED := cpt gn2 gn1 filter-upsilon4s
BASELINES := gn2_no_aux deep_sets likelihood
HEPRECO := OMP_NUM_THREADS=1 $(BIN)/hepreco

# Training samples have seeds from 101, test samples from 201.
tt := tt -n 900000 --seed 101
ttH := ttH -n 400000 --seed 102
tt_tracks := tt -n 300000 --tracks --seed 103
zprime_tracks := zprime -n 40000 --tracks --seed 104
upsilon := upsilon4s -n 360000 --seed 105 --settings processors/generation/skim_training.yaml
upsilon_scan := upsilon4s -n 150000 --seed 106
tt_hard := tt -n 100000 --hard-process --seed 107
tt_test := tt -n 200000 --seed 201
ttH_test := ttH -n 20000 --seed 202
tt_tracks_test := tt -n 120000 --tracks --seed 203
zprime_tracks_test := zprime -n 30000 --tracks --seed 204
tt_other_shower_test := tt -n 20000 --tracks --seed 205 --settings processors/generation/other_shower.yaml
tt_hl_lhc_test := tt -n 10000 --tracks --seed 206 --settings processors/generation/hl_lhc.yaml
ttH_particle_test := ttH -n 20000 --no-detector --seed 207
upsilon_test := upsilon4s -n 300000 --seed 208
upsilon_ceiling_test := upsilon4s -n 40000 --seed 209 --settings processors/generation/skim_ceiling.yaml

.PHONY: models studies filter-studies demo-samples
.SECONDARY:

models: $(SHIPPED:%=$(WORK)/%.onnx)
	cp $^ hepreco/models/

# The figures in docs/performance.md.
studies: $(addprefix $(WORK)/,$(BASELINES:=.onnx) $(addsuffix _test.root,tt ttH ttH_particle tt_tracks zprime_tracks tt_other_shower tt_hl_lhc))
	cp processors/studies/*.yaml $(WORK)
	$(HEPRECO) run $(WORK)/tops.yaml -o $(WORK)/tops
	$(HEPRECO) run $(WORK)/flavour.yaml -o $(WORK)/flavour

filter-studies: $(addprefix $(WORK)/,upsilon_scan.root upsilon_test.root upsilon_ceiling_test.root filter-ttbar.onnx filter-ttbar-boosted.onnx)
	$(HEPRECO) run $(WORK)/upsilon_test.root --model filter-upsilon4s -o $(WORK)/filter
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/filtering.py $(WORK)
	$(BIN)/python benchmarks/filtered_generation.py $(WORK)/filter-ttbar.onnx
	$(BIN)/python benchmarks/filtered_generation.py $(WORK)/filter-ttbar-boosted.onnx

demo-samples: .venv/dev
	$(HEPRECO) generate tt -n 3000 --seed 301 -o hepreco/samples/tt.root
	$(HEPRECO) generate tt -n 1500 --seed 302 -o hepreco/samples/pseudo_data.root

$(WORK)/%.root: | .venv/dev
	$(HEPRECO) generate $($*) -o $@

TRAIN = $(HEPRECO) train $^ --settings processors/training/$(basename $(@F)).yaml -o $@

$(WORK)/cpt.onnx: $(WORK)/tt.root $(WORK)/ttH.root
	$(TRAIN)

$(WORK)/filter-upsilon4s.onnx: $(WORK)/upsilon.root
	$(TRAIN)

$(WORK)/filter-ttbar.onnx $(WORK)/filter-ttbar-boosted.onnx: $(WORK)/tt_hard.root
	$(TRAIN)

$(WORK)/%.onnx: $(WORK)/tt_tracks.root $(WORK)/zprime_tracks.root
	$(TRAIN)
